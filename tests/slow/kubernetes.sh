# shellcheck shell=dash
# Runs in a guest, for test_kubernetes.py: a cluster of one node, from the programs in /programs.
# /workspace/busybox.tar is the one image. Each daemon logs to /workspace/NAME.log.
set -eu
export PATH=/programs:$PATH

daemon() {
    "$@" >"/workspace/$1.log" 2>&1 &
}

await() {
    until "$@" >/dev/null 2>&1; do sleep 15; done
}

mkdir -p /etc/cni/net.d /etc/kubernetes ~/.kube
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.test/busybox:1"
cni.bin_dir = "/usr/lib/cni"
END
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
cat >~/.kube/config <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "it",
 "clusters": [{"name": "it",
   "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}],
 "users": [{"name": "it", "user": {"token": "secret"}}],
 "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}]}
END
cd /etc/kubernetes
echo secret,admin,1,system:masters >tokens
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key

# The timeouts, and what is switched off, are for a slow machine.
daemon containerd
daemon etcd --data-dir /var/lib/etcd --heartbeat-interval 2000 --election-timeout 10000
await ctr version
ctr -n k8s.io images import --base-name example.test/busybox /workspace/busybox.tar
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --token-auth-file tokens \
    --service-cluster-ip-range 10.96.0.0/24 --disable-admission-plugins ServiceAccount \
    --service-account-issuer test --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key \
    --watch-cache=false --enable-priority-and-fairness=false --request-timeout 10m
await curl -fk -H 'Authorization: Bearer secret' https://127.0.0.1:6443/api/v1/namespaces/default
daemon kube-controller-manager --kubeconfig ~/.kube/config --leader-elect=false --secure-port 0 \
    --controllers endpointslice-controller
daemon kubelet --kubeconfig ~/.kube/config --node-ip 192.168.127.3 --runtime-request-timeout 15m
daemon kube-proxy --kubeconfig ~/.kube/config --cluster-cidr 10.244.0.0/24
