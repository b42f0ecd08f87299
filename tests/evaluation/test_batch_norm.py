def test_batch_norm_modes(cli, classifier_run):
    modes = ("stored", "batch", "recalibrate", "recalibrate")
    losses = [cli("eval", classifier_run, "--json", "-o", f"Eval.batch_norm={mode}").json["loss"] for mode in modes]
    assert len(set(losses)) == 3 and losses[2] == losses[3]
