# The standing cluster, and the one that each RayJob starts for itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [ray-cluster.yaml]
patches:
  - {path: shared-volume.yaml, target: {kind: RayCluster}}  # remove this line if everything is on s3://
  # - {path: no-gpus.yaml, target: {kind: RayCluster}}  # add this line if there are no GPU nodes
