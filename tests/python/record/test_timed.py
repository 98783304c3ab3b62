import asyncio
import functools
import gc
import inspect
import pickle
import weakref

import pytest
from support import counts, near, totals

import stepwatch as sw


@sw.timed
def square(x: int) -> int:
    """Multiply x by itself."""
    return x * x


class Batch:
    pass


def test_a_timed_function_looks_like_the_original():
    assert (square.__name__, square.__doc__) == ("square", "Multiply x by itself.")
    assert str(inspect.signature(square)) == "(x: int) -> int"
    assert pickle.loads(pickle.dumps(square)) is square
    sw.reset()
    assert square(x=3) == 9
    assert counts(sw.snapshot()) == {("square",): 1}


def test_each_way_to_decorate(rec, clock):
    def wait(seconds):
        clock.advance(seconds)

    rec.timed(wait)(1)
    rec.timed()(wait)(2)
    rec.timed(functools.partial(wait, 4))()
    rec.timed("named", layer=1)(wait)(8)
    rec.section("named", layer=2)(wait)(16)
    snapshot = rec.snapshot()
    assert totals(snapshot) == near({("wait",): 7, ("named",): 24})
    assert list(snapshot["named"].per_layer) == [1, 2]


def test_methods_are_named_with_their_class(rec):
    class Model:
        @rec.timed
        def plain(self):
            return self

        @rec.timed
        @classmethod
        def of_class(cls):
            return cls

        @rec.timed
        @staticmethod
        def static(x):
            return x

    model = Model()
    assert (model.plain(), model.of_class(), model.static(1)) == (model, Model, 1)
    assert set(rec.snapshot()) == {("Model.plain",), ("Model.of_class",), ("Model.static",)}


def test_a_function_that_raises_is_recorded(rec):
    with pytest.raises(ZeroDivisionError):
        rec.timed("divide")(lambda: 1 / 0)()
    assert rec.snapshot()["divide"].count == 1


def test_a_class_is_refused_as_it_would_stop_being_one(rec):
    with pytest.raises(TypeError, match="class"):
        rec.timed(Batch)


def test_a_coroutine_is_timed_from_its_start_to_its_end(rec, clock):
    @rec.timed
    async def fetch():
        clock.advance(1)
        await asyncio.sleep(0)
        clock.advance(2)
        return "body"

    assert inspect.iscoroutinefunction(fetch)
    pending = fetch()
    clock.advance(100)
    assert asyncio.run(pending) == "body"
    assert totals(rec.snapshot()) == near({("fetch",): 3})


def test_an_object_with_an_async_call_is_timed_as_a_coroutine(rec, clock):
    class Handler:
        async def __call__(self):
            clock.advance(1)

    asyncio.run(rec.timed(Handler())())
    assert totals(rec.snapshot()) == near({("Handler",): 1})


def test_a_generator_is_one_sample_without_its_consumers_time(rec, clock, spend):
    @rec.timed
    def produce():
        for item in range(3):
            spend("read", 1)
            clock.advance(1)
            yield item

    assert inspect.isgeneratorfunction(produce)
    with rec.section("loop"):
        for _ in produce():
            spend("consume", 10)
    snapshot = rec.snapshot()
    assert totals(snapshot) == near(
        {
            ("loop",): 36,
            ("loop", "consume"): 30,
            ("loop", "produce"): 6,
            ("loop", "produce", "read"): 3,
        }
    )
    assert snapshot["loop", "produce"].count == 1
    assert (snapshot["loop"].self_s, snapshot["loop", "produce"].self_s) == near((0, 3))


def test_a_generator_keeps_send_throw_and_its_return_value(rec, clock):
    @rec.timed
    def talk():
        sent = yield "first"
        try:
            yield sent
        except KeyError:
            clock.advance(1)
            yield "caught"
        return "result"

    generator = talk()
    assert [next(generator), generator.send(7), generator.throw(KeyError())] == [
        "first",
        7,
        "caught",
    ]
    with pytest.raises(StopIteration) as end:
        next(generator)
    assert end.value.value == "result"
    assert (rec.snapshot()["talk"].count, rec.snapshot()["talk"].total_s) == near((1, 1))


@pytest.mark.parametrize("ending", ["close", "throw", "drop"])
def test_a_generator_that_ends_early_is_recorded_with_its_cleanup(rec, clock, ending):
    @rec.timed
    def produce():
        try:
            clock.advance(1)
            yield
        finally:
            clock.advance(2)

    generator = produce()
    next(generator)
    clock.advance(100)
    if ending == "close":
        generator.close()
    elif ending == "throw":
        with pytest.raises(KeyError):
            generator.throw(KeyError())
    else:
        del generator
    assert totals(rec.snapshot()) == near({("produce",): 3})


def test_a_generator_that_never_ran_has_no_sample(rec):
    rec.timed("idle")(lambda: (yield))().close()
    assert len(rec.snapshot()) == 0


def test_a_section_held_across_a_yield_does_not_adopt_the_consumer(rec, spend):
    @rec.timed
    def produce():
        with rec.section("file"):
            yield

    for _ in produce():
        spend("consume", 1)
    assert set(rec.snapshot()) == {("produce",), ("produce", "file"), ("consume",)}


def test_a_generator_does_not_keep_its_item_alive(rec):
    generator = rec.timed("batches")(lambda: (yield Batch()))()
    batch = weakref.ref(next(generator))
    assert batch() is None


def test_an_async_generator_keeps_its_protocol_and_is_one_sample(rec, clock, spend):
    @rec.timed
    async def stream():
        try:
            await asyncio.sleep(0)
            clock.advance(1)
            yield (yield "first")
        except KeyError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            clock.advance(2)

    async def main():
        generator = stream()
        seen = [await anext(generator), await generator.asend(7)]
        spend("consume", 100)
        seen.append(await generator.athrow(KeyError()))
        await generator.aclose()
        return seen + [item async for item in stream()]

    assert inspect.isasyncgenfunction(stream)
    assert asyncio.run(main()) == ["first", 7, "caught", "first", None]
    assert totals(rec.snapshot()) == near({("stream",): 6, ("consume",): 100})
    assert rec.snapshot()["stream"].count == 2


@pytest.mark.parametrize("collected", [False, True])
def test_an_async_generator_left_open_is_closed_cleanly(rec, caplog, collected):
    cleaned = []

    @rec.timed
    async def stream():
        try:
            yield
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    streams = [stream() for _ in range(10)]

    async def main():
        for each in streams:
            await anext(each)
        if collected:
            cycle = streams[:]
            cycle.append(cycle)
            del cycle, each, streams[:]
            gc.collect()
            for _ in range(10):
                await asyncio.sleep(0)

    asyncio.run(main())
    assert caplog.text == ""
    assert len(cleaned) == rec.snapshot()["stream"].count == 10
