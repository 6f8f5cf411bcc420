# Needs the standing cluster of ../cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cron-job.yaml]
components: [../../components/site]
