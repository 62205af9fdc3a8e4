-- A sample of XXL-JOB's two tables, for docs/guides/migrate/xxl-job.md.
INSERT INTO xxl_job_group (id, app_name, address_type) VALUES (1, 'billing', 0);

INSERT INTO xxl_job_info (
  id, job_group, job_desc, schedule_type, schedule_conf, misfire_strategy,
  executor_route_strategy, executor_handler, executor_param, executor_block_strategy,
  executor_timeout, executor_fail_retry_count, glue_type, child_jobid, trigger_status, trigger_next_time
) VALUES (
  12, 1, '对账', 'CRON', '0 0 2 ? * 2', 'FIRE_ONCE_NOW',
  'ROUND', 'settleHandler', 'full', 'SERIAL_EXECUTION',
  0, 0, 'BEAN', '', 1, 1798999200000
);
