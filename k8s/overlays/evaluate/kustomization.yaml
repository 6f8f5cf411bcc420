apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/job]
components: [../../components/site]
nameSuffix: -evaluate
patches:
  - target: {kind: RayJob}
    patch: |
      - op: replace
        path: /spec/entrypoint
        value: >-
          python -m probid_ray evaluate /shared/runs/pro-bid /shared/runs/bert-bidrl lp oracle --workers 16
          --data /shared/data --out /shared/results/test
