// A Follower is the thread that looks for new exports, and loads them while the old ones serve.
#pragma once

#include <chrono>
#include <future>
#include <thread>

#include "scull/estimator/serving/models/served_model.h"

namespace scull::serving {

class Follower {
 public:
  // `models` must outlive it.
  Follower(const Models& models, double seconds)
      : thread_([&models, seconds, stop = stop_.get_future()] {
          const auto stops_within = [&](double wait) {
            return stop.wait_for(std::chrono::duration<double>(wait)) == std::future_status::ready;
          };
          while (!stops_within(seconds)) {
            for (const auto& model : models) model->Follow([&] { return stops_within(0); });
          }
        }) {}
  ~Follower() {
    stop_.set_value();
    thread_.join();
  }

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

}  // namespace scull::serving
