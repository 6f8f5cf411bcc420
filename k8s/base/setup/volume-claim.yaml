apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: probid-shared
spec:
  # Add a storageClassName if the default class cannot be mounted on several nodes.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
