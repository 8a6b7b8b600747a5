// Fails each GoogleTest test during which hipsan finds a bug, and puts the test's name in the report.
//
// Include it in any one file of the test program, or in all. Without hipsan's runtime it does nothing.
#ifndef HIPSAN_GTEST_H
#define HIPSAN_GTEST_H

#include <gtest/gtest.h>

#include <string>

#include "../hipsan.h"

// How long to wait for the kernels that a test leaves running.
#ifndef HIPSAN_GTEST_WAIT_MILLISECONDS
#define HIPSAN_GTEST_WAIT_MILLISECONDS 60000
#endif

namespace hipsan {

class GTestListener : public ::testing::EmptyTestEventListener {
  size_t before_ = 0;

  void OnTestStart(const ::testing::TestInfo& test) override {
    // What a suite's set-up has left running is not this test's.
    hipsan_settle(HIPSAN_GTEST_WAIT_MILLISECONDS);
    hipsan_set_label((std::string(test.test_suite_name()) + "." + test.name()).c_str());
    before_ = hipsan_finding_count();
  }

  void OnTestEnd(const ::testing::TestInfo& test) override {
    hipsan_settle(HIPSAN_GTEST_WAIT_MILLISECONDS);
    const size_t errors = hipsan_finding_count() - before_;
    hipsan_set_label(nullptr);
    if (errors > 0)
      ADD_FAILURE_AT(test.file(), test.line())
          << "hipsan found " << errors << (errors == 1 ? " error" : " errors") << " during this test; see its report";
  }
};

// Adds the listener once the flags have chosen a printer. The last to be added is the first to learn
// that a test has ended, and so the printer sees the failure.
class GTestEnvironment : public ::testing::Environment {
  bool has_added_ = false;

  void SetUp() override {
    if (!has_added_) ::testing::UnitTest::GetInstance()->listeners().Append(new GTestListener);
    has_added_ = true;
  }

public:
  static bool Install() {
    static const bool once = ::testing::AddGlobalTestEnvironment(new GTestEnvironment) != nullptr;
    return once;
  }
};

#if !defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDA_ARCH__)
static const bool is_installed_in_gtest = GTestEnvironment::Install();
#endif

}  // namespace hipsan

#endif
