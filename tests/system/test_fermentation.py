"""A real fermentation (P. Cabaneros, DTU) through simulator, OPC UA and daemon."""

import io

import numpy as np
import pandas as pd

from tests.support.parts import data_file, free_port, pat_monitor
from tests.support.simulation import simulator
from tests.support.site import daemon, until

START = pd.Timestamp("2026-03-01T00:00:00Z")


def results(*arguments, **options):
    return pd.read_csv(io.StringIO(pat_monitor(*arguments, **options).stdout), parse_dates=["timestamp"])


def test_the_live_path_gives_replays_numbers_and_learns_under_a_standing_alarm(tmp_path):
    spectra = pd.read_csv(data_file("fermentation/fermentation_spectra.csv"))
    times = START + pd.to_timedelta(np.arange(len(spectra)) * 75, "s")
    pd.concat([pd.DataFrame({"timestamp": times}), spectra], axis=1).to_csv(tmp_path / "run.csv", index=False)
    hplc = pd.read_csv(data_file("fermentation/fermentation_hplc.csv"))
    sampled = START + pd.to_timedelta((hplc["time"] * 3600).round(), "s")
    lab = pd.DataFrame(
        {"timestamp": sampled, "reported": sampled + pd.Timedelta("1h"), "glucose": hplc["glucose"]}
    )
    lab.to_csv(tmp_path / "lab.csv", index=False)

    calibration, configuration = tmp_path / "site/reactor.patcal", tmp_path / "site/monitor.toml"
    port, http_port = free_port(), free_port()
    source = "--table", tmp_path / "run.csv", "--lab", tmp_path / "lab.csv", "--target", "glucose"
    pat_monitor("simulate", *source, "--port", port, "--write", tmp_path / "site")
    configuration.write_text(configuration.read_text().replace(":9779", f":{http_port}"))
    pat_monitor(
        *("calibrate", data_file("fermentation/train_spectra.csv")),
        *("--reference", data_file("fermentation/train_hplc.csv"), "--target", "glucose"),
        *("--preprocess", "range:950:1500", "--preprocess", "savgol:15:2:1", "--output", calibration),
    )
    replayed = results("replay", calibration, tmp_path / "run.csv", "--lab", tmp_path / "lab.csv")

    def stored():
        table = results("export", configuration, "--stream", "reactor")
        return [table] if len(table) >= len(spectra) else None

    with (
        simulator(port, *source, "--speed", "inf", "--wait") as plant,
        daemon(configuration, http_port),
    ):
        assert plant.wait(180) == 0
        [live] = until(stored)

    assert live["timestamp"].tolist() == times.tolist()
    assert live["status"].tolist() == replayed["status"].tolist()
    for column in "glucose", "glucose_low", "glucose_high", "glucose_frozen", "q", "t2", "leverage":
        np.testing.assert_allclose(live[column], replayed[column], rtol=1e-9, atol=1e-9, err_msg=column)

    assert live["status"].tail(3).str.contains("flat").all()
    assert live["status"].str.contains("high_residual").mean() > 0.9
    at_samples = live.set_index("timestamp").reindex(sampled, method="nearest")
    errors = at_samples[["glucose_frozen", "glucose"]].sub(hplc["glucose"].to_numpy(), axis=0).dropna()
    assert len(errors) == len(hplc) - 1  # the last sample falls on a flat spectrum
    frozen, corrected = np.sqrt((errors**2).mean())
    print(f"glucose RMSEP against HPLC, g/L: frozen {frozen:.2f}, corrected {corrected:.2f}")
    assert corrected < frozen
