# Each night: train on the logs so far, backtest, and publish the day's gains.
# By then your platform must have put the logs in /shared/rlbp/logs, and the day's campaigns beside them.
# Add your PID loop's --gains to the last step.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: probid-rlbp
spec:
  schedule: 30 2 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 21600
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            - &step
              name: train
              image: probid-ray
              command: [ray, job, submit, --, python, -m, probid_ray]
              args: [rlbp, train, --logs, /shared/rlbp/logs, --out, /shared/rlbp/$(NIGHT)/model]
              env:
                - name: NIGHT  # new each night and the same in a retry, so a retry resumes
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
                - {name: RAY_API_SERVER_ADDRESS, value: "http://probid-head-svc:8265"}
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: probid, key: auth_token}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                limits: {cpu: 500m, memory: 1Gi}
            - <<: *step
              name: backtest
              args: [rlbp, backtest, /shared/rlbp/$(NIGHT)/model, --logs, /shared/rlbp/logs,
                     --out, /shared/rlbp/$(NIGHT)/backtest]
          containers:
            - <<: *step
              name: publish
              args: [rlbp, publish, /shared/rlbp/$(NIGHT)/model, --campaigns, /shared/rlbp/campaigns.parquet,
                     --out, /shared/rlbp/$(NIGHT)/gains.parquet]
