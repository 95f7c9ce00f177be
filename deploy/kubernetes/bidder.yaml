# A StatefulSet, because a pod's spool of notices and its journal of the ledger must outlive it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bidder
spec:
  serviceName: bidder
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: bidder}
  template:
    metadata:
      labels: {app: bidder}
    spec:
      terminationGracePeriodSeconds: 45 # The pause before the signal, and the 25 seconds that `serve` may take.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: bidder}
      containers:
        - name: bidder
          image: bidshade
          args: [serve, --no-worker]
          envFrom:
            - secretRef: {name: bidshade}
          env:
            - {name: GRAFANA_PASSWORD, value: ""}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150 # A long spool is replayed before the first answer.
          readinessProbe:
            # While the ledger is lost a pod does not bid, but notices must still reach it.
            httpGet: {path: "/readyz?exclude=ledger", port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, "10"] # Load balancers stop sending before the drain starts.
          resources:
            # One process for one core. A CPU limit would pause it for longer than an auction lasts.
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: configuration, mountPath: /etc/bidshade}
            - {name: spool, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: configuration, configMap: {name: bidshade}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: spool
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# Point your Ingress or load balancer here.
apiVersion: v1
kind: Service
metadata:
  name: bidshade
spec:
  selector: {app: bidder}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Every pod's address, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: bidder
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: bidder}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: bidder
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: bidder}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
  behavior:
    # Without Redis, bidders fall idle while their spools fill. That is the wrong time to remove one.
    scaleDown:
      stabilizationWindowSeconds: 3600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bidder
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: bidder}
