add_library(exparse_analysis STATIC
  batch_checker.cc
  check.cc
  display_name.cc
  drift/baseline.cc
  drift/chart.cc
  drift/comparison.cc
  drift/counter.cc
  drift/fault_finder.cc
  drift/verdict.cc
  infer.cc
  pass.cc
  report/check_report.cc
  report/report_page.cc
  report/html.cc
  report/progress.cc
  report/stats_report.cc
  sampling.cc
  statistics/quantile_sketch.cc
  statistics/summary.cc
  statistics/value_summaries.cc
  stats.cc)
target_link_libraries(exparse_analysis PUBLIC exparse_io PRIVATE hwy::hwy hwy::hwy_contrib nlohmann_json::nlohmann_json)

add_library(exparse_saved_model STATIC
  saved_model/graph.cc saved_model/infer_model.cc saved_model/parse_op.cc)
target_link_libraries(exparse_saved_model PUBLIC exparse_analysis exparse_saved_model_protos)
