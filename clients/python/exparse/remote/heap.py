"""Keeps the memory of one gRPC call at hand for the next.

A call holds its request and its response two or three times over, in blocks that it frees at its
end. glibc gives the top of its heap back to the kernel when more than twice the largest block that
it has seen freed is idle there. Every call would then fault all of its pages in again, which takes
longer than the rest of it. Freeing one larger block, which is never touched, raises that mark.
"""

_COPIES = 3
# glibc takes no notice of larger blocks.
_LARGEST_BLOCK = (32 << 20) - (64 << 10)

_largest_freed = 64 << 10


def make_room(message_bytes: int) -> None:
    global _largest_freed
    if min(_COPIES * message_bytes, _LARGEST_BLOCK) > _largest_freed:
        _largest_freed = min(2 * _COPIES * message_bytes, _LARGEST_BLOCK)
        bytes(_largest_freed)
