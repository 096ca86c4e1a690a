"""An empanel reviewer on plain grpcio. It reports breakpoints that a change adds."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import plugin_pb2 as pb

BREAKPOINT = re.compile(rb"^\s*(breakpoint|i?pdb\.set_trace)\(")
HUNK = re.compile(rb"@@ -\S+ \+(\d+)")


def added(diff: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number and the text of each line that the diff adds."""
    number = 0
    for row in diff.split(b"\n"):
        if hunk := HUNK.match(row):
            number = int(hunk[1])
        elif row.startswith((b"+", b" ")):
            if row.startswith(b"+"):
                yield number, row[1:]
            number += 1


def describe(_: pb.DescribeRequest, __: grpc.ServicerContext) -> pb.DescribeResponse:
    return pb.DescribeResponse(
        name="breakpoints",
        version="1",
        kind=pb.KIND_REVIEWER,
        doc="Reports breakpoints left in Python code.",
    )


def step(request: pb.StepRequest, _: grpc.ServicerContext) -> pb.StepResponse:
    findings = [
        pb.Finding(
            path=file.path,
            line=number,
            evidence=text,
            severity="high",
            title=b"A breakpoint is left in the code",
            body=b"It stops the program when this line runs.",
        )
        for file in request.files
        if file.path.endswith(".py")
        for number, text in added(file.diff)
        if BREAKPOINT.match(text)
    ]
    covered = [file.path for file in request.files]
    return pb.StepResponse(done=pb.Done(findings=findings, covered=covered))


def main() -> None:
    if os.environ.get("EMPANEL_PLUGIN") != "empanel":
        raise SystemExit("This is a plugin. Name it in empanel's config.")
    methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        "Describe": grpc.unary_unary_rpc_method_handler(
            describe,
            pb.DescribeRequest.FromString,
            pb.DescribeResponse.SerializeToString,
        ),
        "Step": grpc.unary_unary_rpc_method_handler(step, pb.StepRequest.FromString, pb.StepResponse.SerializeToString),
    }
    server = grpc.server(
        ThreadPoolExecutor(),
        [grpc.method_handlers_generic_handler("empanel.v1.PluginService", methods)],
        options=[("grpc.max_receive_message_length", 256 << 20)],
    )
    socket = os.path.join(os.environ["PLUGIN_UNIX_SOCKET_DIR"], "plugin")
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    print(f"1|1|unix|{socket}|grpc", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
