# /shared, at the same path in every pod.
- op: add
  path: /spec/headGroupSpec/template/spec/volumes
  value: &volumes [{name: shared, persistentVolumeClaim: {claimName: probid-shared}}]
- op: add
  path: /spec/headGroupSpec/template/spec/containers/0/volumeMounts
  value: &mounts [{name: shared, mountPath: /shared}]
- {op: add, path: /spec/workerGroupSpecs/0/template/spec/volumes, value: *volumes}
- {op: add, path: /spec/workerGroupSpecs/0/template/spec/containers/0/volumeMounts, value: *mounts}
- {op: add, path: /spec/workerGroupSpecs/1/template/spec/volumes, value: *volumes}
- {op: add, path: /spec/workerGroupSpecs/1/template/spec/containers/0/volumeMounts, value: *mounts}
