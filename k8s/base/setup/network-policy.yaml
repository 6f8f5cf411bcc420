apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: probid
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The one way in from outside: KubeRay's operator asks the jobs API how each RayJob is doing.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kuberay-system}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports:
        - {protocol: TCP, port: 8265}
