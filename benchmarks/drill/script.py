"""What the drill sends and what must come of it. All of it follows from a trace's number."""

import re
import zlib

from tests.support.otlp_bodies import chat, span

BASELINE = "gpt-4o"
MODELS = ("model-a", "model-b", "model-c")
JOB_JUDGE = "judge-job"
LIVE, HISTORY = "live", "history"  # two evals, each with a judge of its own
PASS_MARK = 0.5
ROOT, CALL, TOOL = 1, 2, 3  # the ids of a trace's spans

QUESTION = re.compile(r"Question (\d+)\.")
ANSWER = re.compile(r"Answer of (\S+) to (\d+)\.")


def answer(model, trace):
    return f"Answer of {model} to {trace}."


def score(judge, model, trace):
    """Spread over a thousand values, so that a score stored on the wrong row shows."""
    return zlib.crc32(f"{judge} {model} {trace}".encode()) % 1001 / 1000


def eval_judge(name):
    return f"judge-{name}"


def fails(trace):
    return trace % 10 == 0


def spans(trace, agent):
    """The root and its children. A failing trace's tool fails, and the root repeats the error."""
    failure = {"status": {"code": 2, "message": f"Order {trace} was not found"}}
    status = failure if fails(trace) else {}
    run = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
    call = chat(f"Question {trace}.", answer(BASELINE, trace), model=BASELINE)
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order"}
    return span(ROOT, run, trace=trace, **status), [
        span(CALL, call, parent=ROOT, trace=trace),
        span(TOOL, tool, parent=ROOT, trace=trace, **status),
    ]


def job(agent):
    return {
        "name": agent,
        "agent": agent,
        "baseline_model": BASELINE,
        "comparison_models": [{"connection": "drill", "model": model} for model in MODELS],
        "judge": {"connection": "drill", "model": JOB_JUDGE},
        "template": "helpfulness",
    }


def evals():
    """The live eval fails a failed trace unjudged. The other judges what it is asked to."""

    def judge(name):
        return {
            "id": "judge",
            "kind": "judge",
            "template": "helpfulness",
            "judge": {"connection": "drill", "model": eval_judge(name)},
            "thresholds": [PASS_MARK],
            "routes": {"low": "fail", "high": "pass"},
        }

    is_ok = {
        "id": "ok",
        "kind": "filter",
        "conditions": [{"field": "status", "op": "is", "value": "ok"}],
        "routes": {"yes": "judge", "no": "fail"},
    }
    return [
        {"name": LIVE, "audit_rate": 0, "runs_on": "new", "steps": [is_ok, judge(LIVE)]},
        {"name": HISTORY, "audit_rate": 0, "runs_on": "existing", "steps": [judge(HISTORY)]},
    ]
