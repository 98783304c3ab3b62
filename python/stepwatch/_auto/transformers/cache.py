"""Whether `generate` has a cache of keys and values, and which line turned that off."""

from __future__ import annotations

import threading
from typing import Any

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session
from stepwatch._auto.user_code import Line, own_line

_MOST_CONFIGS = 64


class _Call(threading.local):
    is_open = False
    has_cache: bool | None = None
    prompt: int | None = None


def adapt(session: Session, adapter: Adapter) -> None:
    from transformers.configuration_utils import PretrainedConfig
    from transformers.generation.configuration_utils import GenerationConfig
    from transformers.generation.utils import GenerationMixin

    facts, call = session.facts, _Call()
    turned_off_at: dict[int, Line | None] = {}  # by a config's id

    def set_attribute(args: tuple[Any, ...], _kwargs: object) -> None:
        if args[1] == "use_cache" and not call.is_open:
            turned_off_at.pop(id(args[0]), None)
            if args[2] is False:
                turned_off_at[id(args[0])] = own_line()
                if len(turned_off_at) > _MOST_CONFIGS:
                    del turned_off_at[next(iter(turned_off_at))]

    def see_config(_args: object, _kwargs: object) -> End:
        def end(prepared: Any) -> None:
            if prepared is not FAILED and call.has_cache is None:
                call.has_cache = prepared[0].use_cache is not False

        return end

    def see_prompt(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if call.prompt is None:
            call.prompt = args[2] if len(args) > 2 else kwargs.get("input_ids_length")

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        if call.is_open or session.loop() is None:
            return None
        call.is_open, call.has_cache, call.prompt = True, None, None
        began, model = facts.now(), args[0]

        def end(output: Any) -> None:
            call.is_open = False
            if call.has_cache:
                facts.generation(0, 0, 0, None, None)
                return
            shape = getattr(getattr(output, "sequences", output), "shape", None)
            if call.has_cache is None or call.prompt is None or not shape:
                return
            set_at = called_at = own_line()
            if kwargs.get("use_cache") is not False:
                configs = (kwargs.get("generation_config"), model.config, model.generation_config)
                set_at = next(filter(None, (turned_off_at.get(id(c)) for c in configs)), None)
            tokens = max(shape[-1] - call.prompt, 0)
            facts.generation(call.prompt, tokens, facts.now() - began, set_at, called_at)

        return end

    adapter.wrap(PretrainedConfig, "__setattr__", set_attribute)
    adapter.wrap(GenerationConfig, "__setattr__", set_attribute)
    adapter.wrap(GenerationMixin, "_prepare_generation_config", see_config)
    adapter.wrap(GenerationMixin, "_validate_generated_length", see_prompt)
    adapter.wrap(GenerationMixin, "generate", begin)
