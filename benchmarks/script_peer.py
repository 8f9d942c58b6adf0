"""The monitor that an engineer writes today: stock asyncua, a model and Prometheus gauges.

    script_peer.py numpy|chemotools URL PORT STREAMS SPECTRA.csv PROPERTIES.csv KEY_FOLDER

"numpy" is hand-tuned arithmetic, and "chemotools" calls a pipeline. Neither stores, adapts or alarms.
"""

import asyncio
import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from asyncua import Client, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from chemotools.derivative import SavitzkyGolay
from chemotools.outliers import HotellingT2, QResiduals
from chemotools.scatter import StandardNormalVariate
from cryptography.x509.oid import ExtendedKeyUsageOID
from prometheus_client import Counter, Gauge, start_http_server
from scipy.signal import savgol_coeffs
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline

kind, url, port, streams, spectra_file, properties_file, key_folder = sys.argv[1:]
x, y = pd.read_csv(spectra_file).to_numpy(), pd.read_csv(properties_file)["protein"].to_numpy()
derivative = SavitzkyGolay(window_length=15, polyorder=2, deriv=1)
pipeline = make_pipeline(StandardNormalVariate(), derivative, PLSRegression(8, scale=False)).fit(x, y)
t2, q = HotellingT2(pipeline).fit(x), QResiduals(pipeline).fit(x)
pls, centre = pipeline[-1], pipeline[:-1].transform(x).mean(0)
weights, variance = savgol_coeffs(15, 2, deriv=1, use="dot"), pls.x_scores_.var(0, ddof=1)


def with_chemotools(spectrum):
    row = spectrum[None]
    return pipeline.predict(row).item(), t2.predict_residuals(row).item(), q.predict_residuals(row).item()


def with_numpy(spectrum):
    z = np.correlate((spectrum - spectrum.mean()) / spectrum.std(), weights, "same") - centre
    scores = z @ pls.x_rotations_
    residual = z - pls.x_loadings_ @ scores
    return pls.y_loadings_[0] @ scores + pls.intercept_[0], scores @ (scores / variance), residual @ residual


score = {"chemotools": with_chemotools, "numpy": with_numpy}[kind]
gauges = [Gauge(f"pat_{name}", name, ["stream"]) for name in ("prediction", "t2", "q")]
readings = Counter("pat_readings", "readings", ["stream"])


class Handler:
    def datachange_notification(self, node, value, data):
        stream = node.nodeid.Identifier
        for gauge, result in zip(gauges, score(np.array(value, float)), strict=True):
            gauge.labels(stream).set(result)
        readings.labels(stream).inc()


async def main():
    logging.disable()
    start_http_server(int(port), "127.0.0.1")
    client = Client(url, timeout=30, watchdog_intervall=60)
    own = {"key_file": Path(key_folder, "script.pem"), "cert_file": Path(key_folder, "script.der")}
    await setup_self_signed_certificate(
        **own,
        app_uri=client.application_uri,
        host_name="localhost",
        cert_use=[ExtendedKeyUsageOID.CLIENT_AUTH],
        subject_attrs={},
    )
    await client.set_security(SecurityPolicyBasic256Sha256, own["cert_file"], own["key_file"])
    async with client:
        index = await client.get_namespace_index("urn:pat-monitor:test")
        nodes = [client.get_node(ua.NodeId(f"Stream{k}.Spectrum", index)) for k in range(int(streams))]
        subscription = await client.create_subscription(100, Handler())
        await subscription.subscribe_data_change(nodes, queuesize=1000, sampling_interval=0)
        await asyncio.sleep(600)


asyncio.run(main())
