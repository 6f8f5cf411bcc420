apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: probid
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token  # the operator keeps it in a Secret with the cluster's name
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    resources:
      limits: {cpu: 500m, memory: 1Gi}

  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"  # it runs the drivers, and no work
    template:
      spec:
        securityContext: &non-root
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: probid-ray
            securityContext: *unprivileged
            env: &ceilings  # the most that the worker groups add up to. Jobs size themselves by these
              - {name: PROBID_MAX_CPUS, value: "96"}
              - {name: PROBID_MAX_GPUS, value: "4"}
            envFrom: &bucket-keys
              - secretRef: {name: probid-s3, optional: true}
            resources:
              limits: {cpu: "2", memory: 12Gi}

  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *non-root
          containers:
            - name: ray
              image: probid-ray
              securityContext: *unprivileged
              env: *ceilings
              envFrom: *bucket-keys
              resources:
                limits: {cpu: "8", memory: 32Gi}

    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *non-root
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: probid-ray
              securityContext: *unprivileged
              env: *ceilings
              envFrom: *bucket-keys
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
