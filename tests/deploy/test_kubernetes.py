"""The chart, under a real control plane and with real nodes."""

import json
import re
import socket
import ssl

import pytest

from release import BAD_IMAGE, IMAGE, Release
from support import CHART, REPOSITORY, CommandFailed, eventually, run

PODS = ["quorate-0", "quorate-1", "quorate-2"]


def test_a_cluster_waits_for_its_secret_starts_and_survives_a_restart_of_all_pods(release: Release) -> None:
    release.helm("install", "quorate", CHART, f"--set=image={IMAGE}")
    eventually("all are scheduled", lambda: len(release.kubelet.pods) == 3)
    assert [pod.starts for pod in release.kubelet.pods.values()] == [0, 0, 0]
    assert len({pod["spec"]["nodeName"] for pod in release.get("pods")["items"]}) == 3
    release.make_secret()
    release.roll()
    release.add_job()
    runs = release.wait_for_a_run()

    release.kubectl("delete", "pods", "--all")
    release.roll()
    assert release.wait_for_a_run() > runs


def test_a_pods_certificate_covers_every_name_that_leads_to_it(release: Release) -> None:
    release.install()
    context = ssl.create_default_context(cadata=release.quorate("ca"))
    records = [line.split() for line in release.kubelet.hosts.read_text().splitlines()[1:] if line]
    assert len(records) == 3
    for address, *names in records:
        assert f"quorate.{release.kubelet.namespace}.svc.cluster.local" in names
        for name in names:
            with socket.create_connection((address, 7701)) as connection:
                context.wrap_socket(connection, server_hostname=name).close()


def test_the_released_manifest_loses_the_quorum_in_a_rollout_with_a_pod_down(release: Release) -> None:
    """This shows that the harness can see the fault that the next test rules out."""
    release.apply_released_manifest()
    release.kubelet.broken.add("quorate-0")
    release.wait_until_ready(2)
    release.kubectl("rollout", "restart", "statefulset/quorate")
    assert eventually("a ready pod is stopped", lambda: release.kubelet.stopped)[0] == ("quorate-2", 1)


def test_a_rollout_with_a_pod_down_stops_no_other_until_it_is_back(release: Release) -> None:
    release.install()
    release.add_job()
    release.kubelet.broken.add("quorate-0")
    release.wait_until_ready(2)
    release.upgrade("historyBytes=2GiB")
    with release.rolling() as output:
        eventually("it waits", lambda: "Waiting for quorate-0 to start" in output.read_text())
        # This is how `kubectl drain` would ask.
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "quorate-2"}})
        path = f"/api/v1/namespaces/{release.kubelet.namespace}/pods/quorate-2/eviction"
        with pytest.raises(CommandFailed, match="disruption budget"):
            release.kubectl("create", "--raw", path, "--filename=-", stdin=eviction)
        release.wait_for_a_run("quorate-1")
        assert release.kubelet.stopped == []
        release.kubelet.broken.clear()
    assert release.kubelet.stopped == [("quorate-2", 2), ("quorate-1", 2)]
    for pod in PODS:
        assert '"2GiB"' in release.kubelet.pod(pod).execute("cat", "/etc/quorate/node.toml")
    release.wait_for_a_run()


def test_a_bad_image_reaches_one_pod_and_a_rollback_mends_it(release: Release) -> None:
    release.install()
    release.upgrade(f"image={BAD_IMAGE}")
    with release.rolling():
        pods = release.kubelet.pods
        eventually("it crashes again and again", lambda: any(pod.starts > 2 for pod in list(pods.values())))
        release.helm("rollback", "quorate")
    assert release.kubelet.stopped == [("quorate-2", 2)]
    assert release.kubelet.ready() == PODS


def test_a_bad_node_file_on_every_pod_can_be_mended(release: Release) -> None:
    release.make_secret()
    release.helm("install", "quorate", CHART, f"--set=image={IMAGE},timezone=Europe/Berln")
    pods = release.kubelet.pods
    eventually("all crash", lambda: sum(pod.starts > 1 for pod in list(pods.values())) == 3)
    release.upgrade("timezone=Europe/Berlin")
    release.roll()
    assert release.kubelet.ready() == PODS


@pytest.mark.parametrize("replicas", [3, 5])
def test_the_changelogs_steps_move_the_released_manifest_to_the_chart_and_a_new_format(
    release: Release, replicas: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    release.apply_released_manifest(replicas)
    release.add_job()
    runs, token, claims = release.wait_for_a_run(), release.quorate("token"), release.uids("pvc")

    changelog = (REPOSITORY / "CHANGELOG.md").read_text()
    steps = re.findall(r"```sh\n([^`]*--take-ownership[^`]*)```", changelog)[0]
    steps = steps.replace("image=IMAGE", f"image={IMAGE},replicas={replicas}")
    kubeconfig = release.kubelet.folder / "kubeconfig"
    kubeconfig.write_text(release.kubectl("config", "view", "--flatten"))
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    monkeypatch.chdir(REPOSITORY)
    run("kubectl", "config", "set-context", "--current", "--namespace", release.kubelet.namespace)
    print(run("bash", "-ec", steps))

    pods = list(release.kubelet.pods.values())
    assert [(pod.container["image"], pod.starts) for pod in pods] == [(IMAGE, 1)] * replicas
    # The pods that make the new majority go one at a time. The rest have lost their quorum by then.
    majority = replicas // 2 + 1
    assert [others for _, others in release.kubelet.stopped[:majority]] == [replicas - 1] * majority
    assert (release.quorate("token"), release.uids("pvc")) == (token, claims)
    assert release.wait_for_a_run() > runs
    eventually("all vote", lambda: release.voters() == replicas)
    release.upgrade("drainSeconds=60")


def test_one_node_grows_to_three_and_to_five_and_shrinks(release: Release) -> None:
    release.install("--set=replicas=1,plainHttp=true")
    release.add_job()
    runs = release.wait_for_a_run()
    release.upgrade("replicas=3")
    release.roll()
    release.upgrade("replicas=5")
    release.roll()
    eventually("all vote", lambda: release.voters() == 5)
    assert release.kubelet.stopped == [("quorate-0", 2)]
    assert release.wait_for_a_run("quorate-4") > runs

    for replicas in (4, 3):
        release.upgrade(f"replicas={replicas}")
        release.kubectl("wait", "--for=delete", f"pod/quorate-{replicas}", "--timeout=4m")
        release.quorate("cluster", "remove", f"quorate-{replicas}")
    assert "3 of 3 voters up" in release.quorate("cluster")


def test_workers_run_commands_with_the_jobs_secrets_and_without_the_clusters(release: Release) -> None:
    release.install()
    token, ca = release.quorate("token", "create", "pods", "--role=worker"), release.quorate("ca")
    create = ["create", "secret", "generic"]
    release.kubectl(*create, "quorate-worker", f"--from-literal=token={token}", f"--from-literal=ca.pem={ca}")
    release.kubectl(*create, "quorate-jobs", "--from-literal=password=sesame")
    release.upgrade("workers.replicas=2,workers.labels.role=batch")
    job = """
        [[job]]
        name = "ping"
        every = "1s"
        selector = { role = "batch" }
        env = { PASSWORD = { secret = "password" } }
        shell = 'test "$PASSWORD" = sesame && test ! -e /etc/quorate/cluster.secret'
    """
    release.quorate("apply", "-", stdin=job)
    release.wait_for_a_run()
    eventually("both have joined", lambda: all(f"quorate-worker-{n}" in release.quorate("workers") for n in (0, 1)))
