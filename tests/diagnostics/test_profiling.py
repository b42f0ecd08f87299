from tests.support.configs import merged


def test_profile(cli, classifier):
    result = cli(
        "profile", merged(classifier, Architecture={"widths": [8], "depth": 1}), "--data", "--json", "--runs", "3"
    ).json
    assert (result["parameters"], result["flops"], result["batch_size"]) == (216 + 16 + 27, 2 * (256 * 216 + 24), 8)
    assert 0 < result["latency_median_ms"] <= result["latency_p95_ms"]
    assert 8 * 8 * 256 * 4 / 2**20 < result["peak_memory_mb"] < 1


def test_the_slower_side_is_named_the_bottleneck(cli, classifier):
    slow_model = classifier | {"Architecture": {"name": "tests.plugins.SlowNet"}}
    slow_data = classifier["Train"]["dataset"] | {"transforms": ["tests.plugins.SlowTransform"]}
    for config, slower in ((slow_model, "model"), (merged(classifier, Train={"dataset": slow_data}), "loader")):
        assert cli("profile", config, "--data", "--json", "--runs", "2").json["bottleneck"] == slower
