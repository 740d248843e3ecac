"""The API's protobuf messages."""
