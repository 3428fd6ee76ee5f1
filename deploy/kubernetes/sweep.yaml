# Sweeps the ConfigMap hone-shapes, one shard to a pod. A pod that is stopped exports what it has,
# and its replacement goes on from there. Select nodes of one GPU model.
apiVersion: batch/v1
kind: Job
metadata:
  name: hone-sweep
spec:
  completionMode: Indexed
  completions: 4 # the same as SHARDS
  parallelism: 4
  backoffLimit: 8
  # A replacement must not start before the stopped pod has written its export.
  podReplacementPolicy: Failed
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector:
        nvidia.com/gpu.present: "true"
      securityContext:
        runAsNonRoot: true
        runAsUser: 7711
        runAsGroup: 7711
        fsGroup: 7711
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # fsGroup does not reach most volumes that many nodes share, such as NFS.
        - name: own-results
          image: hone:0.1.0
          command: [sh, -c, "chown 7711:7711 /results || true"]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: results, mountPath: /results}
      containers:
        - name: sweep
          image: hone:0.1.0
          env:
            - {name: SHARDS, value: "4"}
            - {name: SHAPES, value: /shapes/shapes.csv}
            - {name: RESULTS, value: /results}
            - {name: OPTIONS, value: --device gpu --effort normal}
          command:
            - bash
            - -euc
            - |
              result=$RESULTS/shard-$JOB_COMPLETION_INDEX.json
              [[ -w $RESULTS ]] || { echo "user 7711 cannot write $RESULTS" >&2 && exit 1; }
              if [[ -e $result ]]; then hone cache import "$result"; fi
              hone sweep "$SHAPES" --shard "$JOB_COMPLETION_INDEX/$SHARDS" $OPTIONS &
              sweep=$!
              trap 'kill "$sweep" 2>/dev/null || true' TERM
              status=0
              wait "$sweep" || status=$?
              wait
              hone cache export -o "$result"
              exit "$status"
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shapes, mountPath: /shapes, readOnly: true}
            - {name: results, mountPath: /results}
            - {name: cache, mountPath: /var/lib/hone}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: shapes, configMap: {name: hone-shapes}}
        - {name: results, persistentVolumeClaim: {claimName: hone-results}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
