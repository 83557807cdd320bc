"""containerd, kubelet, the API server and etcd, running a Job through a RuntimeClass."""

import json
import tempfile
from pathlib import Path

import pytest

from tests.harness.bundles import RUNTIME
from tests.harness.daemons import ENGINES, PATIENCE_S, Daemons
from tests.harness.podman import IMAGE, Podman
from tests.harness.product import product_processes
from tests.harness.wait import wait_for

NODE = "10.200.0.1"
SETTINGS = {
    "containerd.toml": f"""
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{IMAGE}:latest"
        cni = {{bin_dir = "{ENGINES}/cni", conf_dir = "/etc/cni/net.d"}}
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.agentvm]
        runtime_type = "io.containerd.runc.v2"
        pod_annotations = ["agentvm.options"]
        options.BinaryName = "{RUNTIME}"
    """,
    "/etc/cni/net.d/pods.conflist": """{"cniVersion": "0.4.0", "name": "pods",
        "plugins": [{"type": "bridge", "isDefaultGateway": true,
                     "ipam": {"type": "host-local", "subnet": "10.201.0.0/24"}}]}""",
    "tokens": "secret,admin,1,system:masters\n",
    "kubeconfig": """{apiVersion: v1, kind: Config, current-context: lab,
        clusters: [{name: lab,
                    cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}],
        users: [{name: lab, user: {token: secret}}],
        contexts: [{name: lab, context: {cluster: lab, user: lab}}]}""",
    "kubelet.yaml": """---
        {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
        authentication: {anonymous: {enabled: true}, webhook: {enabled: false}},
        authorization: {mode: AlwaysAllow}, makeIPTablesUtilChains: false,
        runtimeRequestTimeout: 15m, imageGCHighThresholdPercent: 100}""",
}
DAEMONS = f"""
    containerd --config containerd.toml
    etcd --unsafe-no-fsync --heartbeat-interval=2000 --election-timeout=10000
    kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --token-auth-file=tokens
        --advertise-address={NODE} --service-cluster-ip-range=10.202.0.0/24
        --service-account-issuer=lab --service-account-key-file=key
        --service-account-signing-key-file=key
        --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
        --enable-priority-and-fairness=false
        --kubelet-preferred-address-types=InternalIP --request-timeout=10m --watch-cache=false
""".replace(
    "\n        ", " "
)

OBJECTS = f"""
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {{name: agentvm}}
handler: agentvm
overhead: {{podFixed: {{memory: 512Mi}}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: words}}
data: {{greeting: hello}}
---
apiVersion: batch/v1
kind: Job
metadata: {{name: job}}
spec:
  backoffLimit: 0
  template:
    spec:
      runtimeClassName: agentvm
      nodeName: lab
      restartPolicy: Never
      volumes: [{{name: site, emptyDir: {{}}}}, {{name: words, configMap: {{name: words}}}}]
      initContainers:
      - name: prepare
        <<: &tiny
          image: {IMAGE}
          imagePullPolicy: Never
          resources: {{limits: {{memory: 64Mi}}}}
          volumeMounts: [{{name: site, mountPath: /site}}, {{name: words, mountPath: /words}}]
        command: [sh, -c, "echo $(cat /words/greeting) from $(hostname) >/site/index.html"]
      - name: web
        <<: *tiny
        restartPolicy: Always
        command: [sh, -c, "trap exit TERM; httpd -f -p 8080 -h /site & wait"]
        startupProbe: {{httpGet: {{port: 8080}}, timeoutSeconds: 60, failureThreshold: 99}}
      containers:
      - name: client
        <<: *tiny
        command:
        - sh
        - -c
        - wget -qO- localhost:8080; touch /ready;
          until [ -e /go ]; do sleep 3; done; uname -r >/dev/termination-log
        readinessProbe:
          {{exec: {{command: [test, -e, /ready]}}, timeoutSeconds: 60, periodSeconds: 30}}
"""


def until(condition, what):
    return wait_for(condition, what, timeout=PATIENCE_S)


@pytest.fixture(scope="module")
def kubectl():
    with tempfile.TemporaryDirectory() as name, Daemons(directory := Path(name)) as host:
        for file, text in SETTINGS.items():
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            (directory / file).write_text(text)
        Podman(directory)("save", "--output=saved.tar", IMAGE)
        host(
            "sh",
            "-ec",
            f"""openssl genrsa -out key; mount --make-rshared /; echo >/etc/machine-id
            ip link add node type veth; ip address add {NODE}/24 dev node; ip link set node up""",
        )
        for line in DAEMONS.strip().splitlines():
            host.start(line)
        host.env["KUBECONFIG"] = str(directory / "kubeconfig")
        ready = "sleep 10; curl -fskH 'Authorization: Bearer secret' "
        ready += "https://127.0.0.1:6443/api/v1/namespaces/default"
        until(lambda: host.attempt("sh", "-c", ready).returncode == 0, "the API server")
        host("ctr", "--namespace=k8s.io", "images", "import", "saved.tar")
        host.start(f"kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip={NODE}")
        host.start(
            "kube-controller-manager --kubeconfig=kubeconfig --controllers=job "
            "--leader-elect=false --secure-port=0"
        )
        yield lambda *words, **options: host("kubectl", *words, **options)


def test_a_job_with_an_init_container_a_sidecar_volumes_probes_logs_and_exec(kubectl):
    kubectl("create", "--validate=false", "-f-", input=OBJECTS)
    kubectl("wait", "--for=jsonpath={.status.ready}=1", "job/job", f"--timeout={PATIENCE_S}s")
    (pod,) = json.loads(kubectl("get", "pods", "-ojson"))["items"]
    name = pod["metadata"]["name"]
    assert kubectl("logs", name, "-cclient") == f"hello from {name}\n"
    assert (
        kubectl("exec", "-i", name, "-cweb", "--", "sh", input="hostname -i")
        == pod["status"]["podIP"] + "\n"
    )
    assert list(product_processes().values()).count("agentvm-vmm") == 2

    kubectl("exec", name, "-cclient", "--", "touch", "/go")
    kubectl("wait", "--for=condition=Complete", "job/job", f"--timeout={PATIENCE_S}s")
    message = kubectl(
        "get", "pod", name, "-ojsonpath={.status.containerStatuses[0].state.terminated.message}"
    )
    assert message.endswith("-agentvm\n")
    until(lambda: not product_processes(), "the pod's end")
