from hkr.fit.auto import resolve_auto as resolve_auto
