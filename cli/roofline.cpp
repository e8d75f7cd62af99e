#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/io/output_file.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {

Report run(const RooflineCommand& command, Session& session) {
  require_one_process("roofline");
  const Device device = choose_device(session.options().device);
  if (!command.out.empty()) Outputs(command.overwrite).check_table(command.out, {".html"});

  std::vector<Device> devices{device};
  if (device.is_gpu() && session.options().device == "auto") devices.push_back(Device::cpu());
  Report report;
  for (const Device each : devices) {
    const profiling::Ceilings ceilings = profiling::find_ceilings(each, {command.refresh, true});
    Json json = Json::parse(to_json(ceilings));
    json["cached"] = ceilings.is_recalled;
    report += {each == device ? json : Json{{"host", json}}, to_text(ceilings)};
    report.text += ceilings.is_recalled
                       ? "These are from the cache; --refresh measures them again.\n\n"
                       : "\n";
    if (command.out.empty() || each != device) continue;
    OutputFile page(command.out);
    page.write(to_html(make_profile("Ceilings", ceilings)));
    page.commit();
  }
  if (command.out.empty()) {
    report.text.pop_back();
    return report;
  }
  return report += {{{"out", command.out}}, line("saved", command.out)};
}

}  // namespace vicinal::cli
