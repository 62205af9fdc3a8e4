<?xml version="1.0" encoding="UTF-8"?>
<job-scheduling-data xmlns="http://www.quartz-scheduler.org/xml/JobSchedulingData" version="2.0">
  <schedule>
    <job>
      <name>from-xml</name>
      <job-class>io.quorate.tests.QuartzJobs$Plain</job-class>
      <job-data-map>
        <entry><key>region</key><value>west</value></entry>
      </job-data-map>
    </job>
    <trigger>
      <cron>
        <name>each-second</name>
        <job-name>from-xml</job-name>
        <cron-expression>* * * * * ?</cron-expression>
      </cron>
    </trigger>
  </schedule>
</job-scheduling-data>
