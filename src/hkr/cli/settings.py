from hkr.config import compose as compose
