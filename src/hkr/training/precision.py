from hkr.fit.precision import has_fast_bfloat16 as has_fast_bfloat16
