apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/job]
components: [../../components/site]
nameSuffix: -tune
patches:
  - target: {kind: RayJob}
    patch: |
      - op: replace
        path: /spec/entrypoint
        value: >-
          python -m probid_ray tune tune_spaces/pro-bid.yaml --trials 48 --gpus-per-trial 0.25
          --data /shared/data --out /shared/searches/pro-bid
