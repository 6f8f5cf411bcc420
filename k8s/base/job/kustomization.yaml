# A RayJob with a copy of the cluster's spec. KubeRay retries only jobs that have a cluster of their own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cluster, ray-job.yaml]
patches:
  - target: {kind: RayCluster}  # only its spec is wanted here
    patch: |
      - {op: add, path: /metadata/annotations, value: {config.kubernetes.io/local-config: "true"}}
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - {select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec]}
