apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/job]
components: [../../components/site]
nameSuffix: -bert-bidrl
patches:
  - target: {kind: RayJob}
    patch: |
      - op: replace
        path: /spec/entrypoint
        value: >-
          python -m probid_ray train bert-bidrl --workers 1 --env-runners 8 --simulators 4
          --data /shared/data --out /shared/runs/bert-bidrl
