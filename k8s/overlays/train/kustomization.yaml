apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/job]
components: [../../components/site]
nameSuffix: -train
patches:
  - target: {kind: RayJob}
    patch: |
      - op: replace
        path: /spec/entrypoint
        value: >-
          python -m probid_ray train pro-bid --preset paper --workers 2
          --data /shared/data --out /shared/runs/pro-bid
