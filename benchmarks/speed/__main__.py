"""Times every interface beside its peer, in one run, on servers that it starts on loopback.

    python -m benchmarks.speed [SECTION...] [--tables FILE...]

With no section, all run. Peers that are not installed are left out, and named.
"""

import argparse
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

from benchmarks.speed import batches, cox, fhir, records, training, waiting, workflows
from benchmarks.speed.bench import Bench
from kinfill.engine.warmup import warm_up_training

SECTIONS = {
    "single": records.measure_single,
    "history": records.measure_history,
    "latency": records.measure_latency,
    "shapes": records.measure_shapes,
    "methods": records.measure_methods,
    "batches": batches.measure_batches,
    "workers": batches.measure_workers,
    "training": training.compare_with_peers,
    "growth": training.measure_growth,
    "subjects": training.measure_subject_growth,
    "workflows": workflows.measure_workflows,
    "analyses": workflows.measure_analyses,
    "cox": cox.compare_cox_with_mice,
    "fhir": fhir.measure_fhir,
    "upload": waiting.measure_upload,
    "waiting": waiting.measure_waits,
    "first-start": waiting.measure_first_start,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--tables", nargs="*", type=Path, default=[], help="CSV files to train on")
    parser.add_argument("--seconds", type=float, default=2.0, help="of load per measurement")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    warm_up_training()
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Bench(Path(directory), args.seconds, args.tables)) as bench,
    ):
        for name in args.sections or SECTIONS:
            print(f"\n{name}", flush=True)
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
