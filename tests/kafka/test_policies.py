"""A topic that is not as it was left, on both clients."""

import pytest

from driftcr.errors import DriftcrError, InputError
from tests.support.daemon import wait_for
from tests.support.kafka_reading import hold_back, numbered, read, read_until, read_until_down


def read_three(broker, open_source, partitions=1, **options):
    topic = broker.create_topic(partitions=partitions)
    broker.produce(topic, numbered(0, 3))
    source = open_source(broker.url(topic), **options)
    read(source, 3)
    return topic, source


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(("policy", "first"), [("earliest", 7), ("latest", 10), ("stop", None)])
def test_offsets_lost_to_retention(broker, open_source, caplog, policy, first, restarted):
    topic, source = read_three(broker, open_source, on_lost_offsets=policy)
    if restarted:
        source = open_source(broker.url(topic), source.position(), on_lost_offsets=policy)
    else:
        hold_back(source, {0})
    broker.produce(topic, numbered(3, 10))
    broker.delete_records(topic, 0, before=7)
    source.hold_back(())
    if policy == "stop":
        with pytest.raises(DriftcrError, match=r"offsets 3 to 6.*--on-lost-offsets"):
            read(source, 1)
        assert source.position()["offsets"] == {"0": 3}
        return
    values = read_until(source, lambda _, status: status.incidents["offsets_lost"])
    broker.produce(topic, numbered(10, 11))
    assert values + read(source, 11 - first - len(values)) == numbered(first, 11)
    assert "partition 0, offsets 3 to 6" in caplog.text
    assert source.status().incidents["offsets_lost"] == 1


@pytest.mark.parametrize("epochs", [{}, {"0": 0}])
def test_a_log_cut_short_is_not_counted_again(broker, open_source, caplog, epochs):
    topic, first = read_three(broker, open_source)
    source = open_source(
        broker.url(topic), first.position() | {"offsets": {"0": 50}, "epochs": epochs}
    )
    assert not read_until(source, lambda _, status: status.incidents["offsets_lost"])
    broker.produce(topic, numbered(3, 5))
    assert read(source, 2) == numbered(3, 5)
    assert "ends at 3, not 50" in caplog.text


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(("policy", "first"), [("earliest", 10), ("latest", 20), ("stop", None)])
def test_a_recreated_topic_with_the_old_offsets_in_range(
    broker, open_source, caplog, policy, first, restarted
):
    topic, source = read_three(broker, open_source, on_recreated_topic=policy)
    if restarted:
        source = open_source(broker.url(topic), source.position(), on_recreated_topic=policy)
    # Records that wait for `poll` keep a source from connecting again.
    broker.produce(topic, numbered(3, 4))
    if not restarted:
        wait_for(lambda: source._fetcher._chunks, 60)
    broker.delete_topic(topic)
    broker.create_topic(topic)
    broker.produce(topic, numbered(10, 20))
    if not restarted:
        assert read_until(source, lambda values, _: values) == numbered(3, 4)
    if policy == "stop":
        with pytest.raises(DriftcrError, match=r"recreated.*--on-recreated-topic"):
            read(source, 1)
        return
    values = read_until(source, lambda _, status: status.incidents["topic_recreated"])
    broker.produce(topic, numbered(20, 21))
    assert values + read(source, 21 - first - len(values)) == numbered(first, 21)
    assert "deleted and recreated" in caplog.text


def test_a_deleted_topic_is_not_brought_back_by_the_reader(broker, open_source):
    topic, source = read_three(broker, open_source, partitions=3)
    broker.delete_topic(topic)
    read_until_down(source, "does not exist")
    assert topic not in broker.admin.list_topics().topics
    broker.create_topic(topic, partitions=2)
    broker.produce(topic, numbered(0, 2), partition=[0, 1])
    assert sorted(read(source, 2)) == numbered(0, 2)
    assert source.status().partitions == (0, 1)


def test_a_broker_that_knows_of_fewer_partitions_moves_no_offset(broker, open_source, monkeypatch):
    topic, running = read_three(broker, open_source, partitions=3)
    # No broker can be made to lag on demand, so its real answer is cut down.
    admin = type(running._fetcher._link.admin)
    answer = admin.topic
    with monkeypatch.context() as lagging:
        lagging.setattr(
            admin, "topic", lambda a: (t := answer(a))._replace(leaders={0: t.leaders[0]})
        )
        restarted = open_source(broker.url(topic), running.position())
        broker.produce(topic, numbered(3, 4))
        for source in running, restarted:
            assert read_until(source, lambda values, _: values) == numbered(3, 4)
    broker.produce(topic, numbered(4, 5), partition=2)
    for source in running, restarted:
        assert read(source, 1) == numbered(4, 5)
        assert not any(source.status().incidents.values())


def test_a_mistyped_topic_is_named_and_waited_for(broker, open_source):
    topic = broker.create_topic()
    source = open_source(broker.url(topic + "x"))
    read_until_down(source, f"does not exist. Did you mean '{topic}'?")
    broker.produce(broker.create_topic(topic + "x"), numbered(0, 2))
    assert read(source, 2) == numbered(0, 2)


def test_a_mistyped_topic_can_stop_the_run(broker, open_source):
    with pytest.raises(InputError, match="topic 'evnets' does not exist"):
        read(open_source(broker.url("evnets"), on_missing_topic="stop"), 1)


def test_a_position_in_another_topic_or_a_file_is_refused(broker, open_source):
    topic, source = read_three(broker, open_source)
    with pytest.raises(InputError, match=f"made from topic '{topic}', not from topic 'other'"):
        open_source(broker.url("other"), source.position())
    with pytest.raises(InputError, match="made from a file"):
        open_source(broker.url(topic), {"line": 3})
