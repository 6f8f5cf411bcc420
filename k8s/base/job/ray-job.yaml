apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: probid
spec:
  entrypoint: python -m probid_ray --help
  backoffLimit: 3  # each retry repeats the command on a new cluster, and so resumes the run in its --out
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec: {}
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: probid-ray
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: 500m, memory: 1Gi}
