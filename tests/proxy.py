"""A gRPC proxy before a real server, which stands for one that is older or in trouble."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc

from harness import Request


@contextlib.contextmanager
def proxy(server, change):
    """Yields its address. change(request, call) may edit each ParseRequest, or abort the call."""

    def edited(data, call):
        change(request := Request.FromString(data), call)
        return request.SerializeToString()

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            def unary(data, call):
                try:
                    return channel.unary_unary(details.method)(edited(data, call))
                except grpc.RpcError as error:
                    call.set_trailing_metadata(error.trailing_metadata())
                    call.abort(error.code(), error.details())

            def stream(requests, call):
                return channel.stream_stream(details.method)(
                    edited(data, call) for data in requests
                )

            if details.method.endswith("Stream"):
                return grpc.stream_stream_rpc_method_handler(stream)
            return grpc.unary_unary_rpc_method_handler(unary)

    with server.channel() as channel, ThreadPoolExecutor(4) as threads:
        front = grpc.server(threads, [Handler()])
        port = front.add_insecure_port("127.0.0.1:0")
        front.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            front.stop(None).wait()
