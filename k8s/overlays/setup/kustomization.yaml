# Apply this once. Deleting it deletes the shared volume, which is why no other overlay includes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/setup]
components: [../../components/site]
