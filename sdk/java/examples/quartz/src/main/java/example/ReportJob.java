package example;

import org.quartz.DisallowConcurrentExecution;
import org.quartz.JobExecutionContext;
import org.springframework.scheduling.quartz.QuartzJobBean;

/** Gets a bean through its constructor, and its job data through a setter. */
@DisallowConcurrentExecution
public class ReportJob extends QuartzJobBean {
    private final Printer printer;
    private String region;

    public ReportJob(Printer printer) {
        this.printer = printer;
    }

    public void setRegion(String region) {
        this.region = region;
    }

    @Override
    protected void executeInternal(JobExecutionContext context) {
        printer.print("report for " + region + " due " + context.getScheduledFireTime().toInstant());
    }
}
