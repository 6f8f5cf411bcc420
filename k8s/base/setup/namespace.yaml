apiVersion: v1
kind: Namespace
metadata:
  name: probid
  labels:
    pod-security.kubernetes.io/enforce: restricted
