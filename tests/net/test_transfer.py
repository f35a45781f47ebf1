import os
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import trio

from rvp_data.index import ChunkRef, Index, chunk_ids, write_index
from rvp_data.store import MAX_CHUNK_BYTES, ChunkStore
from rvp_net import chunk_service, transfer
from rvp_net.chunk_service import SERVICE, Chunks, WantChunks
from rvp_net.host import open_host
from rvp_net.transfer import Fetcher, serve_chunks
from rvp_protocol.errors import Refused, Unreachable
from rvp_protocol.ids import short
from rvp_protocol.manifests import Manifest
from rvp_protocol.peers import Peer
from tests.net.peers import (
    PATIENCE_S,
    address_of,
    never_read,
    new_identity,
    open_server,
    peer_of,
    refusing_socket,
    until,
)

MIB = 1 << 20


@pytest.fixture
def source(server, tmp_path):
    store, sent = ChunkStore(tmp_path / "source"), []
    serve_chunks(server, store, sent.append)
    return SimpleNamespace(store=store, sent=sent, peer=peer_of(server))


@pytest.fixture
def store(tmp_path):
    return ChunkStore(tmp_path / "ours")


@pytest.fixture
def fetcher(client, store):
    return Fetcher(client, store)


@pytest.fixture
def opened(monkeypatch, client):
    """The peers that the client opened channels to."""
    peers, open_channel = [], client.open
    monkeypatch.setattr(
        client, "open", lambda peer, service: peers.append(peer) or open_channel(peer, service)
    )
    return peers


@pytest.fixture
async def other():
    async with open_server() as host:
        yield host


def add_chunks(store, *sizes):
    return [store.add(os.urandom(size_bytes)) for size_bytes in sizes]


def add_manifest(store, *sizes, understated_by=0):
    listing = ChunkRef(store.add(os.urandom(200)), 200)
    content = [ChunkRef(store.add(os.urandom(size)), size - understated_by) for size in sizes]
    index = Index(os.urandom(32), (listing,), tuple(content))
    return write_index(store, index), index


def holds(store, ids):
    return all(store.has(id) for id in ids)


async def test_only_missing_chunks_travel(fetcher, store, source):
    sizes = [MAX_CHUNK_BYTES, MIB, *[100] * 300, MIB]
    ids = add_chunks(source.store, 500, *sizes)
    store.put(ids[0], source.store.get(ids[0]))
    progress = []
    await fetcher.chunks(iter(ids + ids), [source.peer], progress.append)
    assert holds(store, ids)
    assert progress == source.sent == sizes


async def test_a_small_manifest_takes_one_request_and_then_none(fetcher, store, source, opened):
    manifest, index = add_manifest(source.store, 100, 200_000)
    progress = []
    for _ in range(2):
        assert await fetcher.whole(manifest, [source.peer], progress.append) == index
        assert await fetcher.listing(manifest, [source.peer]) == index
        await fetcher.chunks(chunk_ids(manifest, index), [source.peer])
    assert holds(store, chunk_ids(manifest, index))
    assert sum(progress) == manifest.size_bytes
    assert len(opened) == 1


async def test_a_listing_leaves_the_content_for_later(fetcher, store, source, opened):
    manifest, index = add_manifest(source.store, 100, MIB, MIB)
    await fetcher.listing(manifest, [source.peer])
    assert [store.has(id) for id in chunk_ids(manifest, index)] == [True, True, False, False, False]
    assert len(opened) == 1
    await fetcher.whole(manifest, [source.peer])
    assert holds(store, chunk_ids(manifest, index))
    assert sum(source.sent) == manifest.size_bytes


async def test_concurrent_calls_fetch_each_chunk_once(fetcher, store, source):
    manifest, index = add_manifest(source.store, *[5000] * 400)

    async def fetch_and_check():
        await fetcher.whole(manifest, [source.peer])
        assert holds(store, chunk_ids(manifest, index))

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(fetch_and_check)
    assert sum(source.sent) == manifest.size_bytes


async def test_a_call_takes_over_from_one_that_was_cancelled(fetcher, store, source, other, opened):
    other.serve(SERVICE, never_read)
    ids = add_chunks(source.store, 100)
    async with trio.open_nursery() as outer, trio.open_nursery() as stuck:
        stuck.start_soon(fetcher.chunks, ids, [peer_of(other)])
        await until(lambda: opened)
        outer.start_soon(fetcher.chunks, ids, [source.peer])
        await trio.testing.wait_all_tasks_blocked()
        stuck.cancel_scope.cancel()
    assert holds(store, ids)


async def test_chunks_are_gathered_from_sources_that_each_lack_some(fetcher, store, source, other, tmp_path):
    manifest, index = add_manifest(source.store, 100, 100, MIB, MIB)
    ids = chunk_ids(manifest, index)
    serve_chunks(other, partial := ChunkStore(tmp_path / "partial"))
    for id in ids[::2]:
        partial.add(source.store.get(id))
        (source.store.directory / id.hex()).unlink()
    await fetcher.whole(manifest, [source.peer, peer_of(other)])
    assert holds(store, ids)


async def send_wrong_bytes(channel):
    await channel.send(Chunks((b"wrong" * 10_000,)))


async def send_nonsense(channel):
    await channel.send("nonsense")


async def refuse(channel):
    raise Refused("Go away.")


async def send_nothing_known(channel):
    await channel.send(Chunks((None,)))


@pytest.mark.parametrize(
    ("handler", "fault"),
    [
        (send_wrong_bytes, "wrong bytes"),
        (send_nonsense, "malformed"),
        (refuse, "Go away"),
        (send_nothing_known, "lacks chunk"),
        (never_read, "stalled"),
    ],
)
@pytest.mark.parametrize("as_manifest", [False, True])
async def test_a_bad_source_is_left_for_the_next(
    monkeypatch, fetcher, store, source, other, handler, fault, as_manifest
):
    monkeypatch.setattr(transfer, "STALL_S", 0.5)
    other.serve(SERVICE, handler)
    manifest, _ = add_manifest(source.store, 100)

    def fetch(*sources):
        return fetcher.whole(manifest, sources) if as_manifest else fetcher.chunks([manifest.id], sources)

    with pytest.raises(Unreachable, match=f"From {short(other.id)}: .*{fault}"):
        await fetch(peer_of(other))
    assert not store.has(manifest.id)
    await fetch(peer_of(other), source.peer)
    assert store.has(manifest.id)


async def test_wrong_bytes_after_a_true_index(fetcher, store, source, other):
    manifest, index = add_manifest(source.store, 100)
    other.serve(SERVICE, lambda channel: channel.send(Chunks((source.store.get(manifest.id), b"wrong"))))
    await fetcher.whole(manifest, [peer_of(other), source.peer])
    assert holds(store, chunk_ids(manifest, index))


async def test_a_source_lost_half_way_costs_only_the_rest(fetcher, store, source):
    ids = add_chunks(source.store, *[MIB] * 6)

    async def send_half(channel):
        for id in (await channel.receive(WantChunks, timeout_s=PATIENCE_S)).ids[:3]:
            await channel.send(Chunks((source.store.get(id),)))
        await until(lambda: holds(store, ids[:3]))
        (await doomed.connections.to(Peer(channel.peer))).drop("the test cut it")
        await trio.sleep_forever()

    async with open_server() as doomed:
        doomed.serve(SERVICE, send_half)
        await fetcher.chunks(ids, [peer_of(doomed), source.peer])
    assert holds(store, ids)
    assert source.sent == [MIB] * 3


async def test_the_error_says_what_each_source_did_and_skips_ourselves(client, fetcher, source):
    with refusing_socket() as dead:
        down = Peer(new_identity().id, (address_of(dead),))
        with pytest.raises(Unreachable) as caught:
            await fetcher.chunks([bytes(32)], [Peer(client.id), down, source.peer])
    assert caught.match(
        f"From {short(down.id)}: .*connection refused. From {short(source.peer.id)}: it lacks"
    )
    assert short(client.id) not in str(caught.value)
    with pytest.raises(Unreachable, match="No other peer"):
        await fetcher.chunks([bytes(32)], [Peer(client.id)])


@pytest.mark.parametrize("size_bytes", [1000, MIB])
async def test_a_chunk_larger_than_its_manifest_says_is_refused(fetcher, store, source, size_bytes):
    manifest, index = add_manifest(source.store, size_bytes, understated_by=1)
    with pytest.raises(Refused, match="its manifest claims"):
        await fetcher.whole(manifest, [source.peer])
    assert not store.has(index.content[0].id)


async def test_a_manifest_whose_sizes_do_not_add_up_is_refused(fetcher, source):
    manifest, _ = add_manifest(source.store, 1000)
    with pytest.raises(Refused, match="claims"):
        await fetcher.whole(Manifest(manifest.id, manifest.size_bytes - 1), [source.peer])


async def test_a_damaged_index_is_fetched_again(fetcher, store, source):
    manifest, index = add_manifest(source.store, 100)
    await fetcher.whole(manifest, [source.peer])
    path = store.directory / manifest.id.hex()
    path.write_bytes(bytes(path.stat().st_size))
    assert await fetcher.whole(manifest, [source.peer]) == index


async def test_a_peer_that_does_not_read_holds_little_and_starves_nobody(server, fetcher, store, source):
    ids = add_chunks(source.store, 3 * MIB)
    async with AsyncExitStack() as stack:
        greedy = await stack.enter_async_context(open_host(new_identity()))
        for _ in range(2 * chunk_service.BATCHES_PER_HOST):
            channel = await stack.enter_async_context(await greedy.open(source.peer, SERVICE))
            await channel.send(WantChunks(tuple(ids * 10)))
        await until(lambda: greedy.connections.budget.used_bytes >= 4 * MIB)
        await fetcher.chunks(ids, [source.peer])
        assert server.connections.budget.used_bytes <= chunk_service.BATCHES_PER_PEER * 3 * MIB
    assert holds(store, ids)
