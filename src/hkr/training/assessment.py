from hkr.fit.certified import CertifiedSamples

Assessment = CertifiedSamples
