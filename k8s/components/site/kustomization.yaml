# Your namespace and image. Every overlay takes them from here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: probid
images:
  - name: probid-ray
    newName: registry.example.com/probid-ray
    newTag: 0.1.0
