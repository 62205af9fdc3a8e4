package example;

import org.springframework.stereotype.Service;

/** Stands in for the services that a job uses. */
@Service
public class Printer {
    public void print(String line) {
        System.out.println(line);
    }
}
