- {op: remove, path: /spec/workerGroupSpecs/1}
- op: replace
  path: /spec/headGroupSpec/template/spec/containers/0/env
  value: &ceilings [{name: PROBID_MAX_CPUS, value: "64"}]
- {op: replace, path: /spec/workerGroupSpecs/0/template/spec/containers/0/env, value: *ceilings}
