import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import org.apache.bookkeeper.client.BookKeeper;
import org.apache.bookkeeper.client.LedgerHandle;
import org.apache.bookkeeper.conf.ClientConfiguration;

/** Appends batches of a file's lines at 3/3/2, and prints the seconds in all and for each. */
public class BookKeeperAppends {
    public static void main(String[] arguments) throws Exception {
        List<String> lines = Files.readAllLines(Path.of(arguments[1]));
        var configuration = new ClientConfiguration().setMetadataServiceUri(arguments[0]);
        try (var client = new BookKeeper(configuration)) {
            int size = Integer.parseInt(arguments[2]), count = Integer.parseInt(arguments[4]);
            List<byte[]> batches = new ArrayList<>();
            for (int first = 0; first + size <= lines.size(); first += size) {
                batches.add(String.join("\n", lines.subList(first, first + size)).getBytes());
            }
            run(client, batches, Integer.parseInt(arguments[3]), count);
            System.out.println(run(client, batches, Integer.parseInt(arguments[3]), count));
        }
    }

    static String run(BookKeeper client, List<byte[]> batches, int atOnce, int count)
            throws Exception {
        LedgerHandle ledger = client.createLedger(3, 3, 2, BookKeeper.DigestType.CRC32C, new byte[0]);
        var room = new Semaphore(atOnce);
        double[] seconds = new double[count + 1];
        long started = System.nanoTime();
        for (int n = 1; n <= count; n++) {
            room.acquire();
            int place = n;
            long sent = System.nanoTime();
            ledger.asyncAddEntry(batches.get(n % batches.size()), (code, handle, entry, context) -> {
                if (code != 0) {
                    Runtime.getRuntime().halt(1);
                }
                seconds[place] = (System.nanoTime() - sent) / 1e9;
                room.release();
            }, null);
        }
        room.acquire(atOnce);
        seconds[0] = (System.nanoTime() - started) / 1e9;
        ledger.close();
        return java.util.Arrays.toString(seconds);
    }
}
