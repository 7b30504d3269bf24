"""Run `llm` and `llm-grounded` against a real chat server, and print how many of their replies pass the audit.

    transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1 --port 8011
    python benchmarks/language_models.py reviews.jsonl http://127.0.0.1:8011/v1 HuggingFaceTB/SmolLM2-135M-Instruct

Replies are cached, so a second run repeats only the requests whose replies were empty, refused or truncated.
"""

import argparse
from collections import Counter

from corpus.readers.dataset_reader import read_instances
from verbalizers.audit.checks import audit_text
from verbalizers.llm.methods import list_audit_findings
from verbalizers.llm.prompts import estimate_token_count
from verbalizers.masking.replacement import find_leaks
from verbalizers.registry import create_verbalizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("file", "endpoint", "model"):
        parser.add_argument(name)
    parser.add_argument("--items", type=int, default=20, help="how many of the shortest texts to explain")
    parser.add_argument("--max-tokens", type=int, default=100)
    parser.add_argument("--concurrency", type=int, default=4)
    arguments = parser.parse_args()
    instances, meta = read_instances(arguments.file)
    instances = sorted(instances, key=lambda instance: len(instance.scores))[: arguments.items]
    options = {"endpoint": arguments.endpoint, "model": arguments.model, "max_tokens": arguments.max_tokens}

    for name in ("llm", "llm-grounded"):
        verbalizer = create_verbalizer(
            name, options | {"temperature": 0, "concurrency": arguments.concurrency, "timeout": 900}
        )
        print(verbalizer.estimate(instances, meta), flush=True)
        counts: Counter[str] = Counter(texts=len(instances))
        for instance, explanation in zip(instances, verbalizer.explain(instances, meta), strict=True):
            exchanges = explanation.details["exchanges"]
            counts["requests"] += len(exchanges)
            if usage := (exchanges[0]["reply"] or {}).get("usage"):
                counts["first prompts' tokens, estimated"] += estimate_token_count(exchanges[0]["prompt"])
                counts["first prompts' tokens, by the server"] += usage["prompt_tokens"]
            if explanation.error:
                counts[f"failed: {explanation.error.split('.')[0]}"] += 1
                continue
            audit = audit_text(explanation.text, instance, meta)
            counts.update(
                {
                    "explanations": 1,
                    "that pass the audit": int(not any(list_audit_findings(audit, requires_quote=True))),
                    "at the first request": int(len(exchanges) == 1),
                    "with an invented quote": int(any(quote.status == "invented" for quote in audit.quotes)),
                    "with a leak before masking": int(
                        bool(find_leaks(explanation.details["unmasked"], instance, meta))
                    ),
                    "with a leak after masking": int(bool(audit.leaks)),
                }
            )
        print(name, *(f"  {count:6}  {label}" for label, count in counts.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
