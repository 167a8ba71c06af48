-- Sends the bodies in a file, one a line, in turn, and prints the result as JSON.
local requests, sent = {}, 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests": %d, "rate": %f, "refused_rate": %f, "p50_ms": %f, "p99_ms": %f, "failures": %d}\n',
    summary.requests,
    summary.requests / summary.duration * 1e6,
    errors.status / summary.duration * 1e6,
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
