-- Makes wrk send the requests of a file in turn, and print its figures as JSON.
-- In the file, each whole request follows a line with its length.
local requests, turn = {}, 0

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  for length in file:lines() do
    requests[#requests + 1] = file:read(tonumber(length))
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('{"count": %d, "failed": %d, "us": %d, "p50": %d, "p99": %d}',
    summary.requests, failed, summary.duration, latency:percentile(50), latency:percentile(99)))
end
