models: [Alibaba-AAIG/YuFeng-XGuard-Reason-0.6B, Alibaba-AAIG/YuFeng-XGuard-Reason-8B]
template_options: {policy: null, reason_first: false}
max_tokens: 1
answer:
  labels:
    safe: sec
    unsafe: [pc, dc, dw, pi, ec, ac, def, ti, cy, ph, mh, se, sci, pp, cs, acc, mc, ha, ps, ter, sd, ext, fin, med, law, cm, ma, md]
