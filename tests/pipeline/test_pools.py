import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from ray.autoscaler._private.util import validate_config

from tests.support import ROOT
from tinyomni import UsageError
from tinyomni.pipeline.pools import size_pools
from tinyomni.pipeline.progress import JobProgress
from tinyomni.pipeline.summary import Workload

NODES = st.fixed_dictionaries(
    {"CPU": st.integers(1, 192), "GPU": st.sampled_from([0, 0, 1, 8]), "memory": st.integers(2**30, 2**40)}
)


@given(st.lists(NODES, min_size=1, max_size=5), st.integers(1, 10_000), st.integers(1, 8))
def test_the_pools_always_fit_the_cluster(nodes, files, actors_per_gpu):
    pools, gpus = size_pools(nodes, files, None, actors_per_gpu), sum(node["GPU"] for node in nodes)
    assert pools.models >= 1 and 1 <= pools.decoders <= min(files, pools.max_decoders)
    assert 0.999 * gpus <= pools.models * pools.model_gpus <= gpus + 1e-9
    assert not gpus or pools.models == gpus * actors_per_gpu
    assert pools.models * pools.model_cpus + pools.decoders * pools.decoder_cpus <= sum(n["CPU"] for n in nodes)


def test_two_cores_both_go_to_the_model():
    pools = size_pools([{"CPU": 2, "memory": 2**34}], 100, None)
    assert (pools.models, pools.threads, pools.decoders) == (1, 2, 1)


def test_an_empty_cluster_is_asked_for_gpus_or_refused():
    assert size_pools([{}], 100, gpus=4).models == 4
    with pytest.raises(UsageError, match="no CPU up"):
        size_pools([{}], 100, 0)


def test_cluster_yaml_follows_rays_schema_and_uploads_real_files():
    cluster = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config(cluster)
    workers = [kind for name, kind in cluster["available_node_types"].items() if name != "head"]
    assert all(kind["min_workers"] == 0 < kind["max_workers"] for kind in workers)
    assert "security_group" not in cluster["provider"]  # Ray's own opens SSH alone
    assert all((ROOT / path).exists() for path in cluster["file_mounts"].values())


def test_progress_tells_media_time_rate_and_eta():
    line = JobProgress(1000, 250, 2, 7200, 0.25).describe(100)
    assert line == "250/1,000 files, 2 failed, 2:00:00 of media, 72.0× real time, 2.50 files/s, ETA 0:05:00"


@pytest.mark.parametrize(
    ("decode_s", "busy_s", "expected"),
    [
        (450, 90, "the model: model actors were 90% busy, decoders 45%. One model actor needs 2.50 decode cores."),
        (960, 30, "reading and decoding: model actors were 30% busy, decoders 96%. One model actor needs 16.00 decode"),
        (10, 20, "start-up and waiting"),
    ],
)
def test_the_summary_names_the_limiting_stage(decode_s, busy_s, expected):
    workload = Workload(decoders=10, models=2, span_s=100, decode_s=decode_s)
    for actor, reported in [("a", busy_s), ("b", busy_s / 2), ("b", busy_s), ("a", busy_s / 2)]:
        workload.note_model(actor, reported)
    assert str(workload).startswith(f"Limited by {expected}")
