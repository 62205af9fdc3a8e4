package example;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** An application that was written for ElasticJob. Neither its classes nor its settings mention Quorate. */
@SpringBootApplication
public class Settlement {
    public static void main(String[] args) {
        SpringApplication.run(Settlement.class, args);
    }
}
