# Everything but the API. Gateway limits are per pod: divide a provider's allowance
# by the number of replicas. While the broker is down these pods are unready but
# alive, and their sweep goes on closing orders.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lapse-consumer
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: lapse, app.kubernetes.io/component: consumer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lapse, app.kubernetes.io/component: consumer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      # Or each service named lapse-… would add variables that begin with LAPSE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lapse, app.kubernetes.io/component: consumer}
      containers:
        - name: lapse
          image: lapse
          args: [serve, --roles, "publisher,consumer,reconcile"]
          envFrom:
            - configMapRef: {name: lapse}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/lapse, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: lapse, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lapse-consumer
spec:
  maxUnavailable: 1
  # An outage of a server makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: lapse, app.kubernetes.io/component: consumer}
